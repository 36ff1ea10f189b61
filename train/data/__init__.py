"""From captioned pictures to the cached latents that training reads."""
