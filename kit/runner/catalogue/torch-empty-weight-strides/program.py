import torch


class Model(torch.nn.Module):
    empty = torch.zeros(1, 0, 1)

    def forward(self):
        return self.empty.view(0, 1, 1)


example = ()
program = torch.export.export(Model(), example)
