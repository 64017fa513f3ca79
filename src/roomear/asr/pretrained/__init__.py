"""Pretrained speech recognizers from Hugging Face, behind the dereverberation front end."""
