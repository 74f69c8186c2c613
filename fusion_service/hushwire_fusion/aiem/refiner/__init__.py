"""The refiner: one EM loop, and the two ways in which it can match packets to rows."""
