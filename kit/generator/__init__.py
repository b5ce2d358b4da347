"""Random well-typed programs: constructors build, and a policy chooses."""
