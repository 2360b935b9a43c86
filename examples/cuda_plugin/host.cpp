#include "plugin.cu"
