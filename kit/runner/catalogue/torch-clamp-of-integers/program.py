import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.clamp(min=0)


example = (torch.tensor([-1, 2]),)
program = torch.export.export(Model(), example)
