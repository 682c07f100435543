# Fine-tunes a ConvNeXt to give each image any number of tags. Give data.root=FOLDER;
# docs/tasks.md says how to list the tags.
base: convnext.yaml
task: multilabel

loss:
  label_smoothing: 0
