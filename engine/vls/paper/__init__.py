"""The `paper` preset: VLS-GPT with the sequences, head and objectives that Liu et al. describe."""
