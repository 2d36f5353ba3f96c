#pragma once

#include "runtime/encoders/audio/stage.h"

namespace plumb::audio_encoder {

// piece_positions rows of the encoder's width, from the rows of audio::log_mel().
Result<std::vector<float>> encode_piece(const Encoder& encoder, std::span<const float> mel,
                                        const Processor& processor,
                                        const std::function<void(const EncoderLayer&)>& layer_done);

}  // namespace plumb::audio_encoder
