"""The experiments of *Support Vector Machines with Example Dependent Costs*."""
