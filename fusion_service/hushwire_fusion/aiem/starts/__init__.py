"""Ways to come near an answer. Each proposes starts, and none judges them."""
