"""VLS-GPT's table: training methods compared at several numbers of labels."""
