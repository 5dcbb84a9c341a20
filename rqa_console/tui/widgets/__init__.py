"""The parts that screens are made of. None of them reads or writes anything."""
