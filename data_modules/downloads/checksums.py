"""The MD5 sums that are published for official zips. We know of none for VQA's and OK-VQA's."""

_COCO, _FLICKR8K = "http://images.cocodataset.org", "https://github.com/jbrownlee/Datasets/releases/download/Flickr8k"

# By address, since a mirror may hold other zips under these names.
PUBLISHED_MD5 = {
    f"{_COCO}/zips/train2014.zip": "0da8c0bd3d6becc4dcb32757491aca88",
    f"{_COCO}/zips/val2014.zip": "a3d79f5ed8d289b7a7554ce06a5782b3",
    f"{_COCO}/zips/test2014.zip": "04127eef689ceac55e3a572c2c92f264",
    f"{_COCO}/zips/test2015.zip": "65562e58af7d695cc47356951578c041",
    f"{_COCO}/annotations/annotations_trainval2014.zip": "0a379cfc70b0e71301e0f377548639bd",
    f"{_COCO}/annotations/image_info_test2014.zip": "25304cbbafb2117fb801c0f7218fdbba",
    f"{_FLICKR8K}/Flickr8k_Dataset.zip": "f18a1e2920de5bd84dae7cf08ec78978",
    f"{_FLICKR8K}/Flickr8k_text.zip": "bf6c1abcb8e4a833b7f922104de18627",
}
