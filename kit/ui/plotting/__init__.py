"""The parts of the plots in `kit.ui.plots`, and the plots of coverage and of hunts."""
