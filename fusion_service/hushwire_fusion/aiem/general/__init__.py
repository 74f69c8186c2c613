"""The search for weights of any form."""
