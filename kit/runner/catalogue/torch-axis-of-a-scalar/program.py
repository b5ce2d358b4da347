import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.sum(0)


example = (torch.tensor(1.5),)
program = torch.export.export(Model(), example)
