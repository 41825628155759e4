"""Erlang that spares a node needless work as it starts and stops. None of it touches a node's data.

A boot loads some 900 modules one by one, and each load copies the table of all exports. Then Khepri
has Horus take apart and compile the same functions as last time. So one boot notes the modules and
the functions in a file, and later ones load them in batches. Horus checks each function against its
modules' checksums. A node that cannot read or write the file boots in the usual way.
"""

CACHE_VARIABLE = "RABBITLAB_BOOT_CACHE"
BATCH = 150  # All at once, they would leave the node 60 MiB larger.
LOAD_CACHE = f"""catch begin
    {{ok, Saved}} = file:read_file(os:getenv("{CACHE_VARIABLE}")),
    {{Modules, Functions}} = binary_to_term(Saved),
    [code:ensure_modules_loaded(lists:sublist(Modules, N, {BATCH}))
     || N <- lists:seq(1, length(Modules), {BATCH})],
    [persistent_term:put(K, V#{{counters := counters:new(1, [])}}) || {{K, V}} <- Functions],
    put(cached_functions, length(Functions))
end"""
# Only a node's first boot compiles them all. The compiler is needless once they are cached.
SAVE_CACHE = f"""catch begin
    Functions = [E || {{{{horus, standalone_fun_cache, _, _, _}}, _}} = E <- persistent_term:get()],
    true = get(cached_functions) == undefined orelse get(cached_functions) < length(Functions),
    Modules = [M || {{M, [_ | _] = Path}} <- code:all_loaded(),
                    string:find(Path, "/erlang/lib/compiler-") == nomatch],
    File = os:getenv("{CACHE_VARIABLE}"),
    ok = file:write_file(File ++ os:getpid(), term_to_binary({{Modules, Functions}})),
    file:rename(File ++ os:getpid(), File)
end"""
# Once all else has stopped and the log is closed, Erlang would sleep a second for its terminal.
HALT_WHEN_STOPPED = "spawn(fun() -> monitor(process, logger_sup), receive _ -> halt() end end)"
