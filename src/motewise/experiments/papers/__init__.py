"""Each paper's figures and claims, and the rules by which a claim is judged."""
