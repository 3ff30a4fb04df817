function __convoy
    set -l word (commandline -ct | string unescape)
    for line in (convoy completion fish -- (commandline -opc)[2..] "$word" 2>/dev/null)
        if test "$line" = :files
            __fish_complete_path "$word"
        else
            printf '%s\n' $line
        end
    end
end
complete -c convoy -f -k -a '(__convoy)'
complete -c cvy -w convoy
