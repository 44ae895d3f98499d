"""The sparse direct solver's compiled part: ordering, analysis, factorisation and solves."""
