import torch


class Model(torch.nn.Module):
    def forward(self, mask, x, y):
        return torch.where(mask, x, y)


example = (torch.tensor([True, False]), torch.tensor([1.0, 2.0]), torch.tensor([3, 4]))
program = torch.export.export(Model(), example)
