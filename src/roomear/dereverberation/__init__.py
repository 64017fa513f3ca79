"""Dereverberation by WPE and a learned mask, guided by the estimated room."""
