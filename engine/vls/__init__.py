"""VLS-GPT (Liu et al.): the generative model p_θ and the inference model q_φ."""
