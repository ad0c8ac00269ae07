"""What the three jobs share: input conversion, arithmetic, compilation, threads, storage."""
