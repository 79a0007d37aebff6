data:
  class_path: data_modules.flickr8k.Flickr8kDataModule
