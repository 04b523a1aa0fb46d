
BprobabilitiesJ(H¶<XŠ4;Œ÷„<æ¾M;GOÀ<u^:Üd;¶i?·H<o€<