"""U-CHAMPION (Pettijohn et al. 2014)."""
