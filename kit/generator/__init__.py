"""Generation of random well-typed programs. Rules build the code, and a policy chooses."""
