from nestseg.project_folder.run_lengths import Box as Box  # TRANSITION
from nestseg.project_folder.run_lengths import shape_of as shape_of


def within(layers, box):
    return layers.within(box)


def labelled_slices(layers, axis):
    runs = layers.merged(("strokes", "accepted"))
    return runs.slices_with(runs.values != 255, axis).astype(int)
