from nestseg.datasets.patients import PATIENT_NAME as PATIENT_NAME
from nestseg.datasets.patients import SLICE_NAME as SLICE_NAME
