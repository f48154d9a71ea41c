"""The VLS-GPT paper's experiment: methods × dialogs labeled × seeds, in a folder that any run can carry on with."""
