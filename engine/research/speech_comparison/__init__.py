"""SDM's paper: its tracker compared with baselines on spoken dialogs."""
