// The catalogue of findings: CODE(identifier, usual fix). The printed code is the identifier with
// hyphens. Codes are part of the interface, so add to them but never rename one. Each also has an
// entry in finding_texts.inc, and a test that raises it.

// Files
CODE(file_not_found, "check the path")
CODE(read_failed, "check the file's permissions and the disk that it is on")
CODE(file_changed, "wait until the file is written, then run the command again")
CODE(write_failed, "choose a folder that exists and that you may write to")
CODE(disk_full, "free some space, or write to another disk")
CODE(not_a_model, "give a GGUF or .m file, or a Hugging Face folder with safetensors weights")
CODE(unsupported_version, "convert the model again with a current tool, or update Plumbline")
CODE(truncated_file, "download or copy the file again")
CODE(missing_shard, "put every part of the model in one folder")
CODE(shard_mismatch, "get all the parts again from one place, and keep their names")
CODE(bad_offset, "download or convert the model again")
CODE(trailing_data, "download or copy the file again")
CODE(refused_elsewhere, "nothing to do, unless you use that engine")
CODE(cannot_repair, "download or convert the model again")
CODE(checksum_mismatch, "download the file again")
CODE(limit_exceeded, "no real model comes near this limit, so get a fresh copy of the file")

// Downloads
CODE(download_failed, "check the address and the network, then run the command again to resume")
CODE(access_denied, "check the name; for a gated or private model, set HF_TOKEN")
CODE(ambiguous_model, "name one of the files")
CODE(cached_copy_used, "run plumb pull when the network is back")
CODE(temporary_cache, "set HF_HOME or XDG_CACHE_HOME to a folder that you may write to")

// Tensors
CODE(unsupported_tensor_type, "use a copy of the model in another tensor type")
CODE(block_layout_mismatch, "download or convert the model again")
CODE(zeroed_region, "download or copy the file again")
CODE(outlier_weights, "if the output is poor, download or convert the model again")
CODE(missing_tensor, "download or convert the model again")
CODE(duplicate_tensor, "convert the model again")
CODE(shape_mismatch, "convert the model again, from weights and settings that belong together")
CODE(unused_tensor, "if the model needs these tensors, its output here is wrong")
CODE(non_finite_weights, "download or convert the model again")
CODE(tensor_type_changed, "nothing to do; the model is sound, and a little larger")

// Metadata
CODE(bad_metadata, "download or convert the model again")
CODE(unknown_architecture, "use a model of an architecture that Plumbline runs")
CODE(unsupported_feature, "use a model without this feature")
CODE(unknown_setting, "if the model needs this setting, its output here is wrong")
CODE(bad_tokenizer, "use the tokenizer files that were published with the model")
CODE(tokenizer_mismatch, "use the tokenizer file that was converted with the model")
CODE(no_chat_template, "nothing to do for a base model; to chat, give --chat-template")
CODE(chat_template_mismatch, "use the template that was published with the model")
CODE(double_bos, "let either the template or the tokenizer add BOS, but not both")
CODE(unspellable_text, "remove those bytes from the text, if their loss matters")
CODE(bad_chat_template, "give --chat-template a built-in name, such as chatml, or a template file")
CODE(conversation_refused, "change the conversation as the template asks")
CODE(tools_ignored, "use a model that was trained on tools, or force a call with tool_choice")
CODE(bad_tool_call, "make the tool strict, or force it with tool_choice")

// Conversions
CODE(unusual_setting, "compare it with the original's config.json, and set it with plumb repair --set")
CODE(unusual_weights, "compare the file with its original: plumb compare ORIGINAL FILE")
CODE(poor_prediction, "compare the file with its original: plumb compare ORIGINAL FILE")
CODE(unrelated_model, "give the model that this file was made from as ORIGINAL")
CODE(setting_differs, "give the key the original's value, with plumb repair --set")
CODE(tensor_differs, "correct the converter, and convert the model again")
CODE(tokenizer_differs, "correct the converter, and convert the model again")
CODE(template_differs, "use the template that was published with the model")
CODE(not_compared, "nothing to do; the rest was compared")

// Companions
CODE(companion_file, "give it together with its model")
CODE(wrong_file_role, "give each file to the flag that is meant for it")
CODE(projector_mismatch, "use the projector that was published with this model")
CODE(draft_mismatch, "use a draft model with the same tokenizer")
CODE(adapter_mismatch, "use the base model that the adapter was trained on")

// Running
CODE(bad_usage, "see plumb --help")
CODE(bad_audio, "give a WAV or FLAC file, as from ffmpeg -i INPUT out.wav")
CODE(bad_image, "give a whole PNG or JPEG file")
CODE(token_out_of_range, "use ids from this model's tokenizer")
CODE(context_overflow, "shorten the prompt, or raise --ctx")
CODE(insufficient_memory, "lower --ctx or --batch, or use a smaller model or tensor type")
CODE(non_finite_activation, "try --precision exact; if that fails too, the weights are damaged")
CODE(device_unavailable, "see plumb devices, or leave the choice to Plumbline with auto")
CODE(conformance_failed, "see the failed cases")
CODE(interrupted, "run the command again")
CODE(internal_error, "this is a bug in Plumbline; please report it with the command that you ran")

// Clusters
CODE(worker_unreachable, "start plumb worker there, and check the address and the firewall")
CODE(worker_lost, "see that worker's log and its link; --recover carries on without it")
CODE(worker_busy, "wait until its root has finished, or leave it out")
CODE(version_mismatch, "install the same build of Plumbline on every node")
CODE(bad_message, "test that machine's memory and link; if it is sound, report this as a bug")
CODE(slow_link, "use --split auto, or a wired link")
CODE(slow_node, "look for other load, heat or swapping there, or leave it out")
CODE(bad_cluster_key, "make a key with plumb keygen, and copy that file to every node")
CODE(insecure_worker, "make a key with plumb keygen, and give it to every node as --cluster-key")
CODE(cannot_listen, "choose another --port, or a --host that is an address of this machine")

// Serving
CODE(bad_request, "correct the request; docs/api.md lists the fields")
CODE(bad_api_key, "send the server's key in the header Authorization: Bearer KEY")
CODE(server_busy, "try again in a moment, or start the server with a larger --parallel or --queue")
CODE(server_unavailable, "try again when GET /health gives 200")
CODE(insecure_server, "give --api-key, or leave --host out to listen on loopback only")

// GPUs
CODE(device_transfer_corrupt, "update the driver, check the card's slot and riser, or leave it out")
CODE(device_wrong_result, "update the driver, undo any overclocking, or leave that device out")
CODE(device_lost, "see the kernel's log for a reset, and check the card's power and heat")

// Benchmarks
CODE(too_many_threads, "use fewer nodes or threads, or more machines")
CODE(speed_regression, "run it again with nothing else running; if it stays, see what has changed")
CODE(peer_failed, "run that command by hand, to see why")
CODE(bad_result, "give what plumb printed with --json, or distributed-llama's timing lines")

// Other engines
CODE(engine_unreachable, "start the engine and check its address, or let --launch start it")
CODE(engine_died, "see its last lines, and report them to the engine's authors")
CODE(engine_hung, "if it is only slow, raise --timeout")
CODE(engine_refused, "see its reason; plumb check says whether the model is sound")
CODE(bad_reply, "check that --engine names the right kind of server")
CODE(wrong_model, "give the file that the engine holds, or choose its model with --engine-model")
CODE(engine_mistake, "correct that setting of the engine")
CODE(engine_varies, "nothing to do, unless you need the same text on every run")
CODE(traces_differ, "look at the operation that makes this activation")
