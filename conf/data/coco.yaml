data:
  class_path: data_modules.coco.CocoDataModule
