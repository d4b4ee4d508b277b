"""Rizvandi et al. 2012. Tables here hold all three jobs, and cycles are in billions ("gcycles")."""
