#include "base/version.h"

#include "plumbline/plumbline.h"

std::string plumbline::version() { return std::string(plumb::version()); }
