import torch


class Model(torch.nn.Module):
    def forward(self, x, bound):
        return x.clamp(max=bound)


example = (torch.arange(2.0).reshape(2, 1), torch.arange(3.0))
program = torch.export.export(Model(), example)
