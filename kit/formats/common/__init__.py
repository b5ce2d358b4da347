"""What the formats share: pasted text, and Python source that is analysed without being run."""
