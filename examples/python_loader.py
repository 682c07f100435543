"""An ordinary PyTorch script in which Ferry's loader has taken the DataLoader's place.

usage: python_loader.py FOLDER_OF_CLASS_FOLDERS
"""

import sys

import ferry
import torch
from torchvision import datasets, models, transforms

device = "cuda" if torch.cuda.is_available() else "cpu"
transform = transforms.Compose(
    [transforms.RandomResizedCrop(64), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
)
dataset = datasets.ImageFolder(sys.argv[1], transform)
# This was torch.utils.data.DataLoader, with the same arguments.
loader = ferry.Loader(dataset, batch_size=16, shuffle=True, num_workers=8)

model = models.resnet18(num_classes=len(dataset.classes)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
for epoch in range(8):
    right = seen = 0
    for images, labels in loader:
        scores = model(images)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(scores, labels).backward()
        optimizer.step()
        right += (scores.argmax(1) == labels).sum()
        seen += len(labels)
    print(f"epoch {epoch + 1}: training accuracy {right / seen:.1%}")
