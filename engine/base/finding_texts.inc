// The long texts of the catalogue: {code, summary, text}, in the order of finding_codes.inc.
// After a change, run `plumb explain --markdown > docs/findings.md`.

{Code::file_not_found,
 "no such file, here or on the server",
 "The path names nothing, or the server has no such repository, revision or file. Look for a "
 "slip in the name, a relative path used from another folder, a link whose target is gone, or a "
 "disk that is not mounted. A model on Hugging Face is written hf:OWNER/REPO."},

{Code::read_failed,
 "the system refused to read a file",
 "The file exists, but opening or reading it failed; the finding gives the system's reason. The "
 "usual ones are a file that belongs to another user, such as a service's, a network share that "
 "went away, and a failing disk."},

{Code::file_changed,
 "a file was written to while it was read",
 "Another program changed the file in place after Plumbline had opened it, as `cp` and some "
 "downloaders do. What was read may be a mixture of two files, so none of it is used. To replace "
 "a model that is in use, write the new one under another name and rename it."},

{Code::write_failed,
 "the system refused to write a file",
 "The output could not be created or completed: its folder is absent or read-only, or belongs "
 "to another user, or a read-only file has its name. An older file of the same name is left "
 "as it was."},

{Code::disk_full,
 "no space, quota or file size is left",
 "The disk or the user's quota is full, or the file would be larger than the file system "
 "allows. FAT32, common on USB sticks and SD cards, holds no file of 4 GiB or more."},

{Code::not_a_model,
 "the file is something other than a model",
 "Its bytes are in no model format, whatever its name says. `kind` in the evidence tells what "
 "it is. Saved in place of the download: `empty`, `blank`, `git-lfs-pointer`, `xet-pointer`, "
 "`git-annex-pointer`, `html`, `xml`, `error-reply`, `torrent`. Packed: `zip`, `gzip`, `zstd`, "
 "`xz`, `bzip2`, `lz4`, `7z`, `rar`, `tar`, `llamafile`. Another format: `ggml`, `ggmf`, "
 "`ggjt`, `ggla`, `pytorch`, `pickle`, `onnx`, `hdf5`, `numpy`, `tflite`. A file that lies "
 "beside models: `ggsn`, `ggsq`, `ollama-manifest`, `ollama-modelfile`, `sentencepiece`, "
 "`apple-double`, `shortcut`, `executable`. A model that was mishandled: `http-headers`, "
 "`leading-data`, `later-slice`, `misordered-slices`, `utf16-reencoded`, `utf8-reencoded`, "
 "`lf-to-crlf`, `crlf-to-lf`. Anything else is `json`, `text` or `unknown`. When another engine "
 "prints the magic, `vers` is a Git LFS pointer, `<!DO` a web page and `tjgg` a GGJT file."},

{Code::unsupported_version,
 "a version of the format that is not read",
 "The format is known, but its version number is not. Either the file comes from a tool that is "
 "newer than this Plumbline, or its first bytes are damaged. GGUF versions 1 to 3 are read, in "
 "both byte orders."},

{Code::truncated_file,
 "the file ends early",
 "The header promises more bytes than the file has, and the evidence says how many are missing; "
 "when the cut is inside the header, that is a lower bound. A download or copy was interrupted "
 "or is still running, the disk filled up, or this is the first of several slices that have to "
 "be joined. A cut at 2 GiB or 4 GiB points to a limit of the file system or of the tool, and "
 "will happen again the same way."},

{Code::missing_shard,
 "a part of the model is absent",
 "The model is stored as several files, and the evidence lists those that are not in the "
 "folder. Often only the first was downloaded, or the parts were renamed: GGUF parts find each "
 "other by names that end in -00001-of-00003.gguf, and safetensors shards through "
 "model.safetensors.index.json."},

{Code::shard_mismatch,
 "the parts of a split model do not belong together",
 "Each part records its own number and the count of parts, and these disagree with its name or "
 "with the other parts. Parts of two uploads or two tensor types were mixed in one folder, or a "
 "part was saved under another's name."},

{Code::bad_offset,
 "a tensor's data is not where it can be",
 "The header puts a tensor on top of another, off the file's alignment, or beyond any file. The "
 "header is damaged, or the program that wrote or edited it did not work out the offsets again."},

{Code::trailing_data,
 "bytes follow the end of the model",
 "The file is longer than its header accounts for. A few added bytes, such as padding or a "
 "signature, leave the model whole. It is an error when a second download was appended to one "
 "that had been cut, as happens when a server ignores a request to resume: the tensors after "
 "the cut then hold the wrong bytes, and other engines may load them without a word."},

{Code::refused_elsewhere,
 "the file is sound, but another engine refuses it",
 "A note, and no fault in the file. It names the engine and the reason: a GGUF version or "
 "tensor type that was dropped or came later, the other byte order, a key of another integer "
 "type, a part other than the first, or a size that passes through a 32-bit integer on Windows. "
 "Downloading again changes nothing. Where only the form is in the way, `plumb repair` writes "
 "the same weights in the standard form."},

{Code::cannot_repair,
 "`repair` cannot mend the file without loss",
 "`plumb repair` only rearranges what the file holds. It cannot bring back bytes that are "
 "missing or overwritten, and does not guess at weights or settings, so it refuses and writes "
 "nothing. The finding names the fault that stands in the way."},

{Code::checksum_mismatch,
 "the bytes are not the published ones",
 "The file's hash differs from the one that the server gave, or that a cache keeps in the "
 "file's name. It was damaged on the way or on the disk, or was edited in place. If a fresh "
 "copy fails with another hash each time, suspect the machine's memory or disk."},

{Code::limit_exceeded,
 "a size or count is beyond a built-in bound",
 "A count, length or depth in the input is far larger than any real model needs, so nothing was "
 "allocated for it. In a model file this nearly always means that the header is damaged at or "
 "before the offset given."},

{Code::download_failed,
 "the network or the server failed",
 "The server could not be reached, kept failing, or stopped sending, and retries did not help. "
 "What has arrived is kept, so the same command goes on from there. Behind a proxy, check its "
 "variables and certificates."},

{Code::access_denied,
 "the server refuses",
 "The model is gated or private, or the token is wrong or has expired. A gated model needs its "
 "terms accepted on its page, by the account that the token belongs to. Hugging Face gives the "
 "same answer for a repository that does not exist, so check the spelling too. If only the "
 "token is refused, a public model is fetched without it, and this is a warning."},

{Code::ambiguous_model,
 "several files could be the model",
 "The folder or repository holds more than one model, usually the same one in several tensor "
 "types. The evidence lists them. In a repository, a tag picks one: hf:OWNER/REPO:Q4_K_M."},

{Code::cached_copy_used,
 "the cached copy could not be checked against the server",
 "The server did not answer, so the copy from an earlier download is used. It may be older than "
 "what is now published."},

{Code::temporary_cache,
 "the cache is not writable, so a temporary folder serves",
 "The usual cache folder cannot be written, as in a container with a read-only home. The "
 "download works, but may be gone after a restart."},

{Code::unsupported_tensor_type,
 "a tensor type that is not decoded",
 "A tensor is stored in a type that Plumbline does not decode, or under a type number that it "
 "does not know. The type may be new, retired, or a fork's own; forks have given the same "
 "number to different types."},

{Code::block_layout_mismatch,
 "a tensor's blocks are not laid out as its type says",
 "The distance from a tensor to the next does not fit its type and shape, but does fit another "
 "block size. Usually a fork wrote the file with its own meaning of the type number, such as "
 "Q2_0 in groups of 128 weights where the standard has 64. Other engines blame the tensor after "
 "the one at fault. Where the layout is a known one, `plumb repair` regroups it without loss; "
 "otherwise use the fork that made the file."},

{Code::zeroed_region,
 "a stretch of the file holds only zeros",
 "The file has its full size, but some of its bytes were never written: a download reserved the "
 "space and did not finish, or the machine stopped before the data reached the disk. Zeros in "
 "the header are found by every command, and zeros in the weights by `plumb check --deep` and on "
 "every load. Other engines load zeroed weights without a word, and the output is poor or nonsense."},

{Code::outlier_weights,
 "some weights are far larger than the rest",
 "The values are finite, but out of all proportion to the rest of their tensor. A flipped bit "
 "or a faulty conversion does that. Some sound models have a few very large weights too, so "
 "this is a suspicion; the published checksum settles whether the copy is good."},

{Code::missing_tensor,
 "a tensor that the architecture needs is absent",
 "The settings call for a tensor that no file holds. The conversion dropped it or saw only some "
 "of the shards, the layer count is wrong, or the file is of a variant of the architecture that "
 "names its tensors differently."},

{Code::duplicate_tensor,
 "two tensors have the same name",
 "A name occurs twice, in one file or across its parts, so there is no telling which data is "
 "meant. This comes from converting a folder that holds two copies of the weights, or from "
 "mixing the shards of two uploads."},

{Code::shape_mismatch,
 "a tensor's shape disagrees with the settings",
 "A tensor is not of the size that the settings imply, or its rows are not whole blocks of its "
 "type. Typically config.json came from another size of the model, a key was edited, or tokens "
 "were added without growing the embedding."},

{Code::unused_tensor,
 "the architecture has no place for a tensor",
 "The file holds tensors that the model's description does not use. Inside a layer, or beside "
 "the embedding or the output, that is an error: the architecture's name is wrong or the model "
 "needs a fork, and the output would be wrong. Elsewhere it is a warning, and harmless for a "
 "bundled vision tower or an extra prediction head."},

{Code::non_finite_weights,
 "NaN, infinity, or a value too large for the target type",
 "A weight or a block's scale is not a finite number, or would not be in the type that it is "
 "being converted to. It comes from an overflow on the way to f16, a bad importance matrix, or "
 "damaged bytes. One such value spoils every token that uses it; in one expert of many, that "
 "may be seldom."},

{Code::tensor_type_changed,
 "rows that are not whole blocks were stored in a finer type",
 "The type that was asked for packs weights in blocks, and some rows are not a multiple of the "
 "block. Those tensors were written in a type that fits and is at least as precise."},

{Code::bad_metadata,
 "a setting is absent, malformed or impossible",
 "A key of the header or of a JSON file is missing, has the wrong type, or has a value that "
 "cannot be right; the evidence names it. The converter was faulty or too old for the model, "
 "the file was edited, or it is in another engine's dialect."},

{Code::unknown_architecture,
 "an architecture that is not run",
 "The file names an architecture that Plumbline does not run. Only a part of such a file can be "
 "checked. If llama.cpp knows the name, an engine that refuses the name needs an update. If not, "
 "the file is newer than Plumbline's list of names, was made for a fork, or is misnamed."},

{Code::unsupported_feature,
 "a valid setting that is not implemented",
 "The model or the command asks for something that Plumbline does not do, such as a kind of "
 "rope scaling or a tokenizer step. The file is not at fault. It is refused because running "
 "without the feature would give wrong output."},

{Code::unknown_setting,
 "a setting that Plumbline does not know",
 "The model has a setting that Plumbline neither reads nor knows to be harmless. A newer "
 "converter or a fork may have added it. If it changes the arithmetic, the output here is not "
 "the model's, so compare it with the engine that the model was published for. "
 "It is also given for a field of --messages that the chat template never reads."},

{Code::bad_tokenizer,
 "the tokenizer's data is absent or inconsistent",
 "Tokens, scores, merges or special ids are missing or contradict each other, or the rule that "
 "splits text is not named or not known. Files converted before GGUF named pre-tokenizers lack "
 "that rule, and a wrong guess at it quietly makes the output worse."},

{Code::tokenizer_mismatch,
 "the tokenizer seems to be another model's",
 "The tokenizer's size or tokens do not fit the model, so ids would stand for the wrong text. "
 "An embedding with some more rows than there are tokens is ordinary padding, and no fault."},

{Code::no_chat_template,
 "the model has no chat template",
 "A base model has none, and only continues text. A chat model that lost its template in "
 "conversion rambles or answers itself, since engines then fall back on a format that it was "
 "not trained on."},

{Code::chat_template_mismatch,
 "the chat template does not fit the tokenizer",
 "The template writes markers that the vocabulary has no tokens for, or ends a turn with a "
 "token that does not stop generation. It was taken from another model, or the EOS id is the "
 "base model's. The model then never stops, or prints its markers as text."},

{Code::double_bos,
 "both the template and the tokenizer add BOS",
 "The template writes a BOS token, and the tokenizer is set to add one too. An engine that does "
 "both starts each prompt with two, which the model never saw in training; answers get worse, "
 "with no error."},

{Code::unspellable_text,
 "the vocabulary has no token for some bytes of the text",
 "The tokenizer has no byte tokens to fall back on for these bytes, so the model does not see "
 "them. Check that the text is in the encoding that you expect."},

{Code::bad_chat_template,
 "the template is absent, malformed, or uses what is not supported",
 "A conversation was given, but the template could not turn it into a prompt: there is none, "
 "its Jinja does not parse, or it uses a construct that is not implemented."},

{Code::conversation_refused,
 "the template itself rejects the conversation",
 "The template raised an error of its own, which the finding quotes. Many allow no system "
 "message, or demand that user and assistant take turns."},

{Code::tools_ignored,
 "the model was not offered the request's tools",
 "Its chat template shows no way to call one. Front ends send tools with every chat, so the model "
 "answers in text, and the reply carries this warning."},

{Code::bad_tool_call,
 "the model wrote a tool call that cannot be read",
 "The call is malformed, is cut short, or names a tool that was not offered. Its text is in the "
 "reply's content."},

{Code::unusual_setting,
 "a key is well-formed, but hardly right",
 "Its value, or the default that engines take for lack of one, is far from what models of this "
 "family have, or contradicts other keys or the tensors. The model loads, and writes worse text "
 "than it should. `implied_value` is what the file itself shows, and `plumb repair` sets it. "
 "`usual_value` is only what the family's models have, so it takes `--set`."},

{Code::unusual_weights,
 "a kind of tensor does not look as it does in this family",
 "The values are finite and in place, but look as if a converter had changed them once too often "
 "or not at all, as when 1 is added to norms that already have it. `offset` is 1 or -1. "
 "`plumb repair` shifts a GGUF file's norms back. A Qwen3.5 folder that MLX saved runs here as it "
 "should, and `plumb convert` makes a right GGUF file of it."},

{Code::poor_prediction,
 "the model cannot predict a text that any sound one can",
 "`check --deep` has the model repeat a passage that it has just read. A model that cannot is "
 "converted wrongly, or untrained. If one of the usual mistakes explains it, `cure` names the "
 "change after which the model can."},

{Code::unrelated_model,
 "the file was not made from this original",
 "Its architecture or sizes are others, or its weights have nothing in common with the "
 "original's. A fine-tuned model and its base are also not each other's conversions."},

{Code::setting_differs,
 "a setting is not the original's",
 "Settings are compared by their effect, so another spelling or a default that is written out is "
 "no difference. The evidence has the key, and both values."},

{Code::tensor_differs,
 "a tensor is further from its original than rounding explains",
 "`kind` in the evidence says what it is instead. The same mistake in many layers is one finding, "
 "which names the first tensor and lists the others."},

{Code::tokenizer_differs,
 "the tokenizer is not the original's",
 "It has other tokens, cuts a text in other places, or has other special or stop tokens. The "
 "model then reads ids that it was not trained on, or does not stop."},

{Code::template_differs,
 "the chat template renders another prompt than the original's",
 "Templates are compared by what they make of a few conversations, with and without tools. "
 "Publishers also change them on purpose, but the file then prompts the model otherwise than "
 "its makers do."},

{Code::not_compared,
 "a part of the comparison could not be made",
 "For a family that Plumbline does not run there are no logits, and tensors are matched by name "
 "and content. A part that one of the two files lacks, such as a tokenizer, is left out too."},

{Code::companion_file,
 "the file goes with a model, and does not run by itself",
 "A note, and no fault in the file: it is a projector, an adapter, a draft head, a vocabulary or "
 "the like. Give it to `plumb check` with its model, by the flag that the finding names, to see "
 "whether the two fit."},

{Code::wrong_file_role,
 "a file was given in a role that is not its own",
 "A projector or a LoRA adapter was given as the model, or a model in the place of one. The "
 "file may be sound, but it only works beside the model that it was made for."},

{Code::projector_mismatch,
 "the projector does not fit the model",
 "The projector turns images or sound into vectors of one width, and the model takes another: "
 "it was made for another size or family of model. The width is read from the projector's last "
 "tensor, because its `projection_dim` key is often stale."},

{Code::draft_mismatch,
 "the draft model does not fit the model",
 "A draft model proposes token ids for the larger one to confirm, so both must mean the same "
 "text by each id. These two differ in the type of tokenizer, in special tokens or in the "
 "tokens themselves."},

{Code::adapter_mismatch,
 "the LoRA adapter does not fit the model",
 "The adapter is for another architecture, or changes tensors that the model lacks or has in "
 "another shape. Models of one width may still differ in their count of key and value heads."},

{Code::bad_usage,
 "a wrong flag, value or variable",
 "The command line or an environment variable cannot be understood, or two flags exclude each "
 "other. The exit status is 2."},

{Code::bad_audio,
 "the audio cannot be used",
 "The file is neither WAV nor FLAC, is cut short, has no samples, or has samples "
 "that are not finite. Any usual rate and number of channels will do: they are mixed to one "
 "channel at the projector's rate."},

{Code::bad_image,
 "the image cannot be read",
 "The file is cut short or damaged, or is something other than PNG or JPEG, whatever its name says. "
 "Convert other formats, such as WebP and HEIC, with any image editor."},

{Code::token_out_of_range,
 "a token id is outside the vocabulary",
 "An id is negative, or not below the size of the vocabulary. The ids were probably made by "
 "another model's tokenizer."},

{Code::context_overflow,
 "the input is longer than the context",
 "The tokens do not fit the context, and Plumbline never drops any to make room. It is a "
 "warning when generation fills the context, or when the context is set beyond what the model "
 "was trained for. Without --ctx, a model with a long rope, such as Phi-3.5, stays within its "
 "original context, since a longer one changes every logit. ollama by default cuts a long prompt "
 "without telling the client."},

{Code::insufficient_memory,
 "the job does not fit the memory budget",
 "Weights, cache and working buffers together need more than is available, or than "
 "--memory-limit allows. This is worked out before loading. An engine that does not check is "
 "ended by the kernel, and the shell prints only \"Killed\". As a note, it says what gave way "
 "so that the job fits: snapshots, or the experts or layers that the CPU takes from a GPU."},

{Code::non_finite_activation,
 "the logits hold NaN or infinity",
 "A pass produced values that are not numbers, so no token was drawn from them. A value "
 "overflowed, in f16 or through a huge weight, which `plumb check --deep` shows. Engines "
 "that sample anyway print one token over and over. On a GPU, the evidence names the first layer "
 "and operation that gave such a value."},

{Code::device_unavailable,
 "the kernel set or device cannot run here",
 "The CPU lacks the instructions that --isa names, or the device is not one that this build can "
 "use. A virtual machine may hide instructions that its host has."},

{Code::conformance_failed,
 "a case failed, or the run could not judge",
 "`plumb conform` found output that is outside a case's tolerance, or that differs between "
 "set-ups which must give the same bits. Each case's detail says by how much, and --filter runs "
 "it alone. As a note, with exit status 3, it means that the run has only skips, or compared no "
 "logits of the engine under test."},

{Code::interrupted,
 "a signal stopped the command",
 "The command got SIGINT, SIGTERM or SIGHUP, or its output pipe was closed. An unfinished "
 "output file is removed; an unfinished download is kept, and resumes."},

{Code::internal_error,
 "a bug in Plumbline",
 "Something happened that no input should be able to cause. It says nothing about your model."},

{Code::worker_unreachable,
 "a worker could not be joined",
 "Nothing accepts connections at that address, nothing answers, or what answers is no Plumbline "
 "worker with the same cluster key. A worker without a key listens on loopback only. Workers "
 "also connect to each other, by the addresses that the root was given; `seen_by` names the node "
 "that tried."},

{Code::worker_lost,
 "a node stopped, froze or was cut off",
 "Its connection closed, or nothing came from it for --timeout seconds. Nodes send signs of life "
 "however busy they are, so slow work and slow links do not cause this. A process that vanishes "
 "was often killed for lack of memory."},

{Code::worker_busy,
 "a worker is serving another root",
 "A worker serves one root at a time. It is free again as soon as that root ends, or has been "
 "silent for its --timeout. A worker that is listed twice, under two names, is busy with itself."},

{Code::version_mismatch,
 "the nodes run different builds",
 "Nodes give the same bits only if they compute alike, so they must be built from the same "
 "source; the processor and the compiler may differ. `plumb --version` shows the build. A worker "
 "that was not restarted after an update still runs the old one."},

{Code::bad_message,
 "a node sent something that makes no sense",
 "A message failed its checksum, was too long, came out of turn, or held values that cannot be. "
 "The job ends, since its results could not be trusted, and the workers wait for the next root."},

{Code::slow_link,
 "exchanges between nodes cost more than they save",
 "The rows split exchanges results four times in each layer, so every token waits for the "
 "slowest link about four times as often as the model has layers. The layers split crosses each "
 "link once, but its nodes work on a token one after another. `plumb plan` shows the measured "
 "links, and the time predicted for each choice."},

{Code::slow_node,
 "one node holds the others up",
 "A node takes much longer for its share than it did earlier in the run, while the others do "
 "not. Other programs, thermal throttling and swapping are the usual causes. The results are "
 "not affected."},

{Code::bad_cluster_key,
 "the file is no cluster key",
 "A cluster key is the small text file that `plumb keygen` writes. Every node needs a copy of "
 "the same one, in ~/.plumbline/cluster.key or named by --cluster-key."},

{Code::insecure_worker,
 "a worker is open to the network without a key",
 "Without a key, anyone who can reach the port can use the worker, and anyone on the way can "
 "read and change weights and activations. So a worker needs a cluster key to listen beyond "
 "loopback, or --insecure if you trust the whole network."},

{Code::cannot_listen,
 "the address cannot be used",
 "The port is taken, perhaps by an earlier worker, or needs privileges; or the host is not an "
 "address of this machine."},

{Code::bad_request,
 "the server cannot do what the request asks",
 "The route is unknown, the body is too large or is not JSON, or a field has a value that "
 "Plumbline cannot honour. Such a field is refused and never ignored, since the reply would not be "
 "what was asked for. The error's param names it."},

{Code::bad_api_key,
 "the request lacks the server's key",
 "A server that was started with --api-key, or with PLUMB_API_KEY set, answers only /health "
 "without one of its keys."},

{Code::server_busy,
 "the server's queue is full",
 "The server works on --parallel replies at once, and lets --queue more requests wait. It turns "
 "further ones away at once with status 429, so that neither its memory nor their wait can grow "
 "without end."},

{Code::server_unavailable,
 "the server cannot answer for now",
 "It is still loading, is shutting down, has lost a worker or a device, or has no room for another "
 "large request. It answers with status 503 and the cause, and keeps trying to load a lost model "
 "again."},

{Code::insecure_server,
 "the server is open to the network",
 "It listens beyond loopback and has no key, so whoever can reach the port can use the model. "
 "Even with a key the traffic is plain HTTP: beyond a network that you trust, put a proxy with TLS "
 "in front."},

{Code::device_transfer_corrupt,
 "data changed on its way to or from a GPU",
 "Every copy is summed on the host and on the device, and the two sums differ. Drivers, risers "
 "and IOMMU settings can drop, zero, delay or damage copies; an engine that does not check then "
 "prints text such as ####, often only when the model is split. Before a run this is a warning if "
 "the other copy path is sound. During a run it stops the run."},

{Code::device_wrong_result,
 "a device computes something else than the CPU",
 "An operation on seeded inputs does not give exactly the bits of its definition. The evidence "
 "names the operation, the tensor type, the precision, the batch and the driver. `plumb devices "
 "--test` tries them all. A small error points to the driver's arithmetic, and a large one to a "
 "wrong kernel or bad hardware."},

{Code::device_lost,
 "a GPU stopped working",
 "The driver gave the device up, or its work did not end in time. Resets follow from heat, a weak "
 "power supply, driver faults, or a watchdog that allows less time than one layer of a prompt "
 "takes; a lower --batch helps with the last."},

{Code::too_many_threads,
 "a run has more threads than cores",
 "The threads of all nodes on one machine take turns on its cores, and each waits for those that "
 "are not running. The logits are right, but the times say nothing about machines with a core for "
 "each thread."},

{Code::speed_regression,
 "a run is slower than its baseline",
 "Even the fastest repeat is clearly slower than the slowest repeat of the same "
 "configuration in the file given as --baseline. The evidence says whether the machine's own "
 "bandwidth has changed too."},

{Code::peer_failed,
 "another engine could not be timed",
 "The program given as --peer did not start, failed, hung, or printed no speeds; or it cannot run "
 "that configuration. The evidence has the command and its last lines."},

{Code::bad_result,
 "the file holds no usable results",
 "`plumb report` and --baseline read what bench, run, conform, check, compare and perplexity "
 "print with --json, the "
 "report of a fuzzing campaign, and the output of `dllama inference`. A baseline also has to "
 "share a model and a configuration with the new runs."},

{Code::engine_unreachable,
 "the engine under test cannot be reached or started",
 "Nothing answers at the address that --engine gives, or the command of --launch could not be "
 "started. The exit status is 3, unless a case has already failed. A server's default address is "
 "127.0.0.1, which other machines cannot reach."},

{Code::engine_died,
 "the engine under test has ended",
 "The engine crashed, or left without giving a reason. If Plumbline started it, the finding has its "
 "signal or exit status and the last lines that it printed. Signal 9 usually comes from the "
 "system, which has run out of memory; 6 from a failed assertion; 8 and 11 from a bug."},

{Code::engine_hung,
 "the engine under test does not answer",
 "Loading, or one request, took longer than --timeout. The default is two minutes, and one more "
 "for each 500 MB of the model. The engine's remaining cases are skipped."},

{Code::engine_refused,
 "the engine under test gave an error",
 "The engine turned a model or a request down, and the finding has its own words. That passes a "
 "case that gives it a damaged file or too long a prompt, and fails every other. plumb explain "
 "knows many engines' error texts."},

{Code::bad_reply,
 "the engine's reply is not what its protocol says",
 "A reply was empty, was not JSON, or lacked a field that this kind of engine always sends. The "
 "usual cause is another kind of server at that address, or a proxy's error page."},

{Code::wrong_model,
 "the engine holds another model",
 "Before any case is run, what the server says of its model is held against MODEL: sizes, "
 "parameters, bytes, and the file itself where that can be read. They differ, so every "
 "comparison would fail for no fault of the engine. Another quantization is another model."},

{Code::engine_mistake,
 "a usual mistake explains the engine's numbers",
 "The engine's log-probabilities are not the model's, but they are what the reference gives when "
 "it makes the named mistake too. The evidence has the error with and without it. Settings of "
 "rope and norms come from a flag, a Modelfile, or a converter that wrote them wrongly."},

{Code::engine_varies,
 "the engine's results vary, within rounding",
 "The same prompt gave other numbers when it was repeated, cut into other batches, taken from the "
 "cache, or run beside others. The differences are no larger than sound rounding, so the case "
 "passes; but where two tokens are nearly tied, the text will differ from run to run."},

{Code::traces_differ,
 "two traces diverge",
 "This is the first activation, in the order of a pass, that differs by more than rounding "
 "explains, and the first position at which it does. All before it agree, so the fault lies in "
 "the operation that makes it, in its weights, or in one since the last activation that both "
 "traces have."},
