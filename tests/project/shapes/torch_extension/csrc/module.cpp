// Tensors cross as addresses, since PyTorch's own headers take a minute to compile.
#include <Python.h>

void cube(const float* in, float* out, long long n, void* stream);

static PyObject* call_cube(PyObject*, PyObject* arguments) {
  unsigned long long in, out, stream;
  long long n;
  if (!PyArg_ParseTuple(arguments, "KKLK", &in, &out, &n, &stream)) return nullptr;
  cube(reinterpret_cast<const float*>(in), reinterpret_cast<float*>(out), n,
       reinterpret_cast<void*>(stream));
  Py_RETURN_NONE;
}

static PyMethodDef methods[] = {{"cube", call_cube, METH_VARARGS, nullptr}, {}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", nullptr, -1, methods};

PyMODINIT_FUNC PyInit__native() { return PyModule_Create(&definition); }
