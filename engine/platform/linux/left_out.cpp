#include "platform/left_out.h"

namespace plumb {

Finding left_out(Finding finding) { return finding; }

}  // namespace plumb
