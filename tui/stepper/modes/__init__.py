"""The modes of the Step tab. Each holds its state, its actions and its rule for enabling keys."""
