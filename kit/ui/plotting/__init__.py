"""The parts of the plots in `kit.ui.plots`, and the plot of coverage."""
