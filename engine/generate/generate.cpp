#include "generate/generate.h"

#include <utility>

namespace plumb {

Result<StopReason> generate(Engine& engine, const Generation& job,
                            const std::function<Status(TokenId)>& emit) {
  Sequence seq(job);
  Batcher batcher(engine);
  for (batcher.add(seq); !seq.is_over();) {
    TRY(batcher.step());
    for (const NewToken& token : std::exchange(seq.fresh, {})) TRY(emit(token.id));
  }
  TRY(seq.fault);
  return seq.stop.value();
}

}  // namespace plumb
