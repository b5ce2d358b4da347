import torch


class Model(torch.nn.Module):
    def forward(self, x):
        return x.any(1)


example = (torch.tensor([[-1.0, 0.0], [0.0, 0.0]]),)
program = torch.export.export(Model(), example)
