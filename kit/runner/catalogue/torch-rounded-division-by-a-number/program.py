import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x // 2


example = (torch.tensor([5, 7]),)
program = torch.export.export(Model(), example)
