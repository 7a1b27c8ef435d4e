"""A dataset and what is computed once from it: neighbours, trees and hierarchies."""
