"""Short ways to the arrays that tests compare."""


def labels_of(dataset, case):
    return dataset.read(case)[1].partial_labels()


def objects_of(dataset, case):
    return dataset.read(case)[1].objects


def pair_of(found, name):
    """The prediction and the reference of a case."""
    [case] = [case for case in found.dataset.cases if case.name == name]
    return found.read(case)[1:]
