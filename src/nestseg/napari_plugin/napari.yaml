name: nestseg
display_name: nestseg
contributions:
  commands:
    - id: nestseg.read
      title: Open scans and masks
      python_name: nestseg.napari_plugin.files:get_reader
    - id: nestseg.write
      title: Save a mask that nestseg trains on
      python_name: nestseg.napari_plugin.files:write_masks
    - id: nestseg.predict
      title: Predict
      python_name: nestseg.napari_plugin.widget:PredictWidget
  readers:
    - command: nestseg.read
      accepts_directories: true
      filename_patterns: ["*.bmp", "*.czi", "*.dcm", "*.dicom", "*.gif", "*.hdr", "*.ima", "*.jfif", "*.jpeg", "*.jpg", "*.lif", "*.lsm", "*.mha", "*.mhd", "*.nd2", "*.ndpi", "*.nhdr", "*.nii", "*.nii.gz", "*.npy", "*.npz", "*.nrrd", "*.ome.tif", "*.ome.tiff", "*.ome.zarr", "*.pbm", "*.pgm", "*.png", "*.pnm", "*.ppm", "*.svs", "*.tif", "*.tiff", "*.zarr"]
  writers:
    - command: nestseg.write
      display_name: Mask for training
      layer_types: [labels+]
      filename_extensions: [.tif, .png, .nii.gz, .nii, .nrrd, .mha]
  widgets:
    - command: nestseg.predict
      display_name: Predict
