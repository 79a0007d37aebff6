data:
  class_path: data_modules.vqa.VQADataModule
  init_args:
    dataset: vqa2
