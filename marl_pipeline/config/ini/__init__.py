"""The settings files of the published code (DongChen06/MARL_CAVs), and what their keys become here."""
