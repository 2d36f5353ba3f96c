#include "generate/generate.h"

#include <utility>

namespace plumb {

Result<StopReason> generate(Engine& engine, const Generation& job,
                            const std::function<Status(TokenId)>& emit) {
  Continuation continuation(job);
  Batcher batcher(engine);
  for (batcher.add(continuation); !continuation.is_over();) {
    TRY(batcher.step());
    for (const NewToken& token : std::exchange(continuation.fresh, {})) TRY(emit(token.id));
  }
  TRY(continuation.fault);
  return continuation.stop.value();
}

}  // namespace plumb
