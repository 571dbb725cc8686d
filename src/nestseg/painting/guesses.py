from nestseg.painting.predictions import slice_box as slice_box  # TRANSITION
